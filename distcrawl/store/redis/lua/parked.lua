#!lua flags=no-writes
-- parked: count the kept entries that are no failures.
-- Keys:    the bucket's
-- Returns: their number.
-- Atomic:  the entries and the count of failures are of one instant.
local kept = math.max(redis.call('HLEN', KEYS[6]) - 1, 0)  -- Less the filler.
return kept - (tonumber(redis.call('HGET', KEYS[1], 'failed')) or 0)
