#!lua
-- notify: put hints in a member's inbox. A full inbox loses its oldest, and an unread one expires.
-- Keys:    the control keys, then 7 the node's inbox (list)
-- Args:    1 node  2 most hints in an inbox  3... hints
-- Returns: nothing.
-- Atomic:  an inbox never lacks its bound or its expiry. A resend repeats the hints.
--include _members
local member = read_member(ARGV[1])
if not member then return end
redis.call('RPUSH', KEYS[7], unpack(ARGV, 3))
redis.call('LTRIM', KEYS[7], -tonumber(ARGV[2]), -1)
redis.call('PEXPIRE', KEYS[7], math.ceil(member.lease * 1000))
