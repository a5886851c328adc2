#!lua
-- heartbeat: renew a lease, remove expired members and empty the node's inbox.
-- Keys:    the control keys, then 7 the node's inbox (list)
-- Args:    1 crawl id  2 node  3 token  4 lease length  5 busy, "1" or "0"  6 status
--          7 "1" if the caller has seen a replica, else "0"
-- Returns: {now in microseconds, epoch, frozen, all idle, messages, seeded, quota used, hints,
--          has had a replica, run_id}; or "gone", "replaced" or "lost", and nothing is renewed.
-- Atomic:  a lease that has run out is never renewed. A resend loses hints.
--include _members
local crawl_id, node, token, lease, busy, status, saw_replica = unpack(ARGV)
local id, seeded, spent, had_replica, run_id, epoch, swept_epoch, sweep_at, busy_node =
  unpack(redis.call('HMGET', CRAWL, 'id', 'seeded', 'spent', 'had_replica', 'run_id', 'epoch',
    'swept_epoch', 'sweep_at', 'busy_node'))
if id ~= crawl_id then return 'gone' end

-- Reads every member. So that later heartbeats need not, it records when the first lease can
-- expire, and one busy node or "". A join raises the epoch, which makes both stale.
local function sweep()
  local members = read_members()
  remove_expired(members)
  epoch, sweep_at, busy_node = redis.call('HGET', CRAWL, 'epoch'), now + lease, ''
  for name, each in pairs(members) do
    sweep_at = math.min(sweep_at, math.max(each.expires, frozen_until))
    if each.busy == 1 then busy_node = name end
  end
  if not epoch then return end
  redis.call('HSET', CRAWL, 'swept_epoch', epoch, 'sweep_at', sweep_at, 'busy_node', busy_node)
end

sweep_at = tonumber(sweep_at) or 0
if swept_epoch ~= epoch or now >= sweep_at or now + lease < sweep_at then sweep() end
local member = read_member(node)
if not member then return 'lost' end
if member.token ~= token then return 'replaced' end

member.busy = tonumber(busy)
renew_member(node, token, member.weight, tonumber(lease), member.busy)
redis.call('HSET', STATUSES, node, status)
if saw_replica == '1' and not had_replica then redis.call('HSET', CRAWL, 'had_replica', 1) end
local hints = redis.call('LRANGE', KEYS[7], 0, -1)
redis.call('DEL', KEYS[7])
if member.busy == 1 and busy_node == '' then
  busy_node = node
  redis.call('HSET', CRAWL, 'busy_node', node)
elseif member.busy == 0 and busy_node == node then
  sweep()
end
return {
  time[1] * 1e6 + time[2],
  tonumber(epoch),
  frozen_until > now and 1 or 0,
  busy_node == '' and 1 or 0,
  redis.call('XLEN', LOG),
  tonumber(seeded) or 0,
  (tonumber(spent) or 0) + redis.call('SCARD', QUOTA),
  hints,
  had_replica and 1 or 0,
  run_id or '',
}
