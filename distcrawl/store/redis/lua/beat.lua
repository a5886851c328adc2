#!lua
-- beat: renew a lease, remove silent members and collect letters.
-- Keys:    the control keys, then 7 the node's inbox (list)
-- Args:    1 crawl id  2 node  3 token  4 lease length  5 busy, "1" or "0"  6 status
--          7 "1" if the caller has seen a replica, else "0"
-- Returns: {now in microseconds, epoch, frozen, all idle, messages, seeded, permits used, letters,
--          has had a replica}; or "gone", "replaced" or "lost", and the lease is not renewed.
-- Atomic:  a lease that has run out is never renewed. A resend loses letters.
--include _members
local crawl_id, node, token, lease, busy, status, saw_replica = unpack(ARGV)
local id, seeded, spent, had_replica =
  unpack(redis.call('HMGET', CRAWL, 'id', 'seeded', 'spent', 'had_replica'))
if id ~= crawl_id then return 'gone' end
local members = read_members()
remove_silent(members)
local member = members[node]
if not member then return 'lost' end
if member.token ~= token then return 'replaced' end

member.busy = tonumber(busy)
renew_member(node, token, member.weight, tonumber(lease), member.busy)
redis.call('HSET', STATUSES, node, status)
if saw_replica == '1' and not had_replica then redis.call('HSET', CRAWL, 'had_replica', 1) end
local letters = redis.call('LRANGE', KEYS[7], 0, -1)
redis.call('DEL', KEYS[7])
local all_idle = 1
for _, each in pairs(members) do
  if each.busy == 1 then all_idle = 0 end
end
return {
  time[1] * 1e6 + time[2],
  tonumber(redis.call('HGET', CRAWL, 'epoch')),
  frozen_until > now and 1 or 0,
  all_idle,
  redis.call('XLEN', LOG),
  tonumber(seeded) or 0,
  (tonumber(spent) or 0) + redis.call('SCARD', PERMITS),
  letters,
  had_replica and 1 or 0,
}
