#!lua
-- write_host_state: store host state for the bucket's later owners.
-- Keys:    the bucket's
-- Args:    1 token  2... pairs of name and value
-- Returns: "written", or "lost" if the token does not own the bucket (nothing is written).
-- Atomic:  no claim can run between the token check and the write. Safe to resend.
--include _bucket
if not owns(ARGV[1]) then return 'lost' end
if ARGV[2] then redis.call('HSET', HOST_STATE, unpack(ARGV, 2)) end
return 'written'
