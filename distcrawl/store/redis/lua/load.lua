#!lua
-- load: store marks and waiting entries from another store, with no change to the counts.
-- Keys:    the bucket's
-- Args:    1 marks, end to end  2... entries
-- Returns: nothing.
-- Atomic:  the bucket is whole, and counts as owned before. A resend queues the entries twice.
--include _bucket
--include _queue
--include _seen
make_bucket()
redis.call('HSETNX', STATE, 'owner', '')
for at = 1, #ARGV[1], MARK do see(string.sub(ARGV[1], at, at + MARK - 1), true) end
save_seen()
push({unpack(ARGV, 2)})
