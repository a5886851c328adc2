#!lua
-- requeue: queue those of the entries that are kept as failures.
-- Keys:    the bucket's
-- Args:    1... entries
-- Returns: how many were queued.
-- Atomic:  a failure is forgotten and queued in one step. Safe to resend.
--include _bucket
--include _queue
local kept = {}
for _, entry in ipairs(ARGV) do
  local _, record = split(entry)
  if redis.call('HDEL', FAILURES, string.sub(record, 1, 10)) == 1 then kept[#kept + 1] = entry end
end
push(kept)
count('added', #kept)
count('failed', -#kept)
return #kept
