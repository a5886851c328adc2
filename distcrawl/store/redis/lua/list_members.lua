#!lua flags=allow-oom
-- list_members: remove expired members, and list the rest.
-- Keys:    the control keys
-- Args:    1 the server's run_id, or ""  2 "1" if the caller has just made sure of it, else "0"
-- Returns: {epoch, {{node, token, weight}...}, statuses, moves}, the last two as from HGETALL; or
--          "unsure" if it must make sure first (nothing is written).
-- Atomic:  a token that is not listed can never be renewed. Safe to resend.
--include _members
local members, listed = read_members(), {}
if next(members) then
  if ARGV[2] == '0' and ARGV[1] ~= redis.call('HGET', CRAWL, 'run_id') then return 'unsure' end
  record_run_id(ARGV[1], members)
end
remove_expired(members)
for node, member in pairs(members) do
  listed[#listed + 1] = {node, member.token, string.format('%.17g', member.weight)}
end
return {
  tonumber(redis.call('HGET', CRAWL, 'epoch')) or 0,
  listed,
  redis.call('HGETALL', STATUSES),
  redis.call('HGETALL', MOVES),
}
