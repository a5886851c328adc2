#!lua
-- join: become a busy member, in place of any of the same node.
-- Keys:    the control keys, then 7 the node's inbox (list)
-- Args:    1 the server's run_id, or ""  2 crawl id  3 node  4 token  5 weight  6 lease length
--          7 "1" if the caller saw the server change, else "0"  8 "1" on a cluster, else "0"
-- Returns: "resumed" if the crawl has had members and no other's own lease still runs, else
--          "joined"; or "gone" if this is not that crawl (nothing is written).
-- Atomic:  a change of server is noticed before anyone is removed as expired.
--include _members
local run_id, crawl_id, node, token, weight, lease, saw_change, on_cluster = unpack(ARGV)
if redis.call('HGET', CRAWL, 'id') ~= crawl_id then return 'gone' end
if on_cluster == '1' then redis.call('HSET', CRAWL, 'clock', redis.call('CLUSTER', 'MYID')) end
local members = read_members()
record_run_id(run_id, members)
if saw_change == '1' then freeze(members, tonumber(lease)) end
remove_expired(members)

local resumes = redis.call('HEXISTS', CRAWL, 'epoch') == 1
for other, member in pairs(members) do
  if other ~= node and member.expires > now then resumes = false end
end
renew_member(node, token, tonumber(weight), tonumber(lease), 1)
redis.call('HDEL', STATUSES, node)
redis.call('DEL', KEYS[7])
raise_epoch()
return resumes and 'resumed' or 'joined'
