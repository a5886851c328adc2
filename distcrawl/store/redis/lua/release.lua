#!lua flags=allow-oom
-- release: give up a bucket. Its leases wait for the next owner.
-- Keys:    the bucket's
-- Args:    1 token
-- Returns: nothing.
-- Atomic:  another owner's claim is never undone. Safe to resend.
--include _bucket
if owns(ARGV[1]) then redis.call('HSET', STATE, 'owner', '') end
