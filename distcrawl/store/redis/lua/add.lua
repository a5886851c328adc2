#!lua
-- add: mark unseen entries seen, and queue them.
-- Keys:    the bucket's
-- Args:    1 "1" to revisit entries seen only at greater depths, else "0"  2... entries
-- Returns: the hosts whose queues were empty.
-- Atomic:  no entry is marked without being queued. Safe to resend.
--include _bucket
--include _queue
--include _seen
local LEAST_PRIORITY, AGAIN = '\255\255\255\254', '\1'

local accepted = {}
for index = 2, #ARGV do
  local entry = ARGV[index]
  local host_end = string.find(entry, '\0', 1, true)
  local mark = string.sub(entry, host_end + 5, host_end + 14)
  local verdict = see(mark, ARGV[1] == '1')
  if verdict == 'shallower' then
    entry = string.sub(entry, 1, host_end) .. LEAST_PRIORITY .. mark .. AGAIN
      .. string.sub(entry, host_end + 16)
  end
  if verdict then accepted[#accepted + 1] = entry end
end
if #accepted == 0 then return {} end
make_bucket()
local woken = push(accepted)
count('added', #accepted)
save_seen()
return woken
