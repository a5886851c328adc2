#!lua
-- spend_quota: count reserved pages as spent.
-- Keys:    1 crawl (hash)  2 permits (set of lease ids)
-- Args:    1... lease ids
-- Returns: nothing.
-- Atomic:  the count of used pages does not change. Safe to resend.
--include _fence
local spent = redis.call('SREM', KEYS[2], unpack(ARGV))
if spent > 0 then redis.call('HINCRBY', KEYS[1], 'spent', spent) end
