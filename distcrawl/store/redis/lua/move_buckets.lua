#!lua
-- move_buckets: assign buckets to nodes that are members.
-- Keys:    the control keys
-- Args:    1... pairs of bucket and node
-- Returns: nothing.
-- Atomic:  no move outlives its node's membership. Safe to resend.
--include _members
local changed = false
for index = 1, #ARGV, 2 do
  local bucket, node = ARGV[index], ARGV[index + 1]
  if read_member(node) and redis.call('HGET', MOVES, bucket) ~= node then
    redis.call('HSET', MOVES, bucket, node)
    changed = true
  end
end
if changed then raise_epoch() end
