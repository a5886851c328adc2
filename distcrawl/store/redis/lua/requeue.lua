#!lua
-- requeue: queue those of the entries that are kept as failures.
-- Keys:    the bucket's
-- Args:    1 the count that they leave: "failed" or "skipped"  2... entries
-- Returns: how many were queued.
-- Atomic:  a failure is forgotten and queued in one step. Safe to resend.
--include _bucket
--include _queue
local kept = {}
for index = 2, #ARGV do
  local entry = ARGV[index]
  local _, record = split(entry)
  if redis.call('HDEL', FAILURES, string.sub(record, 1, 10)) == 1 then kept[#kept + 1] = entry end
end
push(kept)
count('added', #kept)
count(ARGV[1], -#kept)
return #kept
