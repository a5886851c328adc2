#!lua flags=allow-oom
-- leave: end a membership, and the moves to that node.
-- Keys:    the control keys, then 7 the node's inbox (list)
-- Args:    1 node  2 token
-- Returns: nothing.
-- Atomic:  a process that has replaced the caller is never removed. Safe to resend.
--include _members
local member = read_member(ARGV[1])
if member and member.token == ARGV[2] then
  remove_member(ARGV[1])
  redis.call('DEL', KEYS[7])
end
