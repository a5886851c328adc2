#!lua
-- claim: own a bucket that is free, or is held by this token or by a dead one.
-- Keys:    the bucket's
-- Args:    1 token  2 the dead token
-- Returns: {1 if owned before else 0, hosts with waiting entries, leased entries}, the two lists
--          with their fillers; or {the owner's token} if the claim is refused (nothing is written).
-- Atomic:  the old owner can take or settle nothing after the lists are read. Safe to resend.
--include _bucket
local owner = redis.call('HGET', STATE, 'owner')
if owner and owner ~= '' and owner ~= ARGV[1] and owner ~= ARGV[2] then return {owner} end
if not owner then make_bucket() end
redis.call('HSET', STATE, 'owner', ARGV[1])
return {owner and 1 or 0, redis.call('HKEYS', LENGTHS), redis.call('HVALS', LEASED)}
