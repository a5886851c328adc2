#!lua
-- reset_quota: drop all reservations, and set the count of spent pages.
-- Keys:    1 crawl (hash)  2 permits (set of lease ids)
-- Args:    1 the count
-- Returns: nothing.
-- Atomic:  no page is reserved between the two writes.
--include _fence
redis.call('UNLINK', KEYS[2])
redis.call('HSET', KEYS[1], 'spent', ARGV[1])
