-- The control keys, the same in every script that asks who is a member:
--   1 crawl (hash: the record, counters, run_id, frozen_until, clock)
--   2 members (hash: node -> member)  3 statuses (hash: node -> status)
--   4 moves (hash: bucket -> node)  5 log (stream)  6 permits (set of lease ids)
-- Times are seconds, by the Redis clock. On a cluster, `clock` names the server whose clock it is.
--include _fence
local CRAWL, MEMBERS, STATUSES, MOVES, LOG, QUOTA = unpack(KEYS, 1, 6)
local MEMBER = '>dddB'  -- Expiry, lease length, weight, busy; the token follows.
local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6
local frozen_until, clock = unpack(redis.call('HMGET', CRAWL, 'frozen_until', 'clock'))
frozen_until = tonumber(frozen_until) or 0

local function decode_member(packed)
  local expires, lease, weight, busy, rest = struct.unpack(MEMBER, packed)
  local token = string.sub(packed, rest)
  return {expires = expires, lease = lease, weight = weight, busy = busy, token = token}
end

local function read_member(node)
  local packed = redis.call('HGET', MEMBERS, node)
  return packed and decode_member(packed)
end

local function read_members()
  local members, fields = {}, redis.call('HGETALL', MEMBERS)
  for index = 1, #fields, 2 do members[fields[index]] = decode_member(fields[index + 1]) end
  return members
end

local function renew_member(node, token, weight, lease, busy)
  redis.call('HSET', MEMBERS, node, struct.pack(MEMBER, now + lease, lease, weight, busy) .. token)
end

-- The keys have come from a server with another clock. Leases are shifted as if no time had
-- passed since the last heartbeat there, which can only lengthen a lease.
local function change_clock()
  local members, latest = read_members(), nil
  for _, member in pairs(members) do
    latest = math.max(latest or 0, member.expires - member.lease)
  end
  local shift = now - (latest or now)
  for node, m in pairs(members) do
    local packed = struct.pack(MEMBER, m.expires + shift, m.lease, m.weight, m.busy)
    redis.call('HSET', MEMBERS, node, packed .. m.token)
  end
  frozen_until = latest and frozen_until + shift or 0
  redis.call('HSET', CRAWL, 'clock', redis.call('CLUSTER', 'MYID'), 'frozen_until', frozen_until,
    'sweep_at', 0)
end

if clock and clock ~= redis.call('CLUSTER', 'MYID') then change_clock() end

-- A freeze pushes every expiry to its end, since the last heartbeats may be among the lost writes.
local function is_live(member)
  return math.max(member.expires, frozen_until) > now
end

local function raise_epoch()
  redis.call('HINCRBY', CRAWL, 'epoch', 1)
end

local function remove_member(node)
  redis.call('HDEL', MEMBERS, node)
  redis.call('HDEL', STATUSES, node)
  local moves = redis.call('HGETALL', MOVES)
  for index = 1, #moves, 2 do
    if moves[index + 1] == node then redis.call('HDEL', MOVES, moves[index]) end
  end
  raise_epoch()
end

local function remove_expired(members)
  for node, member in pairs(members) do
    if not is_live(member) then
      remove_member(node)
      members[node] = nil
    end
  end
end

-- Freezes the crawl for the longest lease that a node may still rely on.
local function freeze(members, lease)
  for _, member in pairs(members) do lease = math.max(lease, member.lease) end
  frozen_until = math.max(frozen_until, now + lease)
  redis.call('HSET', CRAWL, 'frozen_until', frozen_until)
end

local function has_other_run_id(some, others)
  for run_id in string.gmatch(some, '%S+') do
    if not string.find(others, run_id, 1, true) then return true end
  end
end

-- After a restart or failover, members may have made writes that this server has lost. A cluster
-- gives the run_ids of all its primaries; one that is only added or only removed lost nothing.
local function record_run_id(run_id, members)
  local recorded = redis.call('HGET', CRAWL, 'run_id') or 'none'
  if run_id == '' or run_id == recorded then return end
  if next(members) and has_other_run_id(run_id, recorded) and has_other_run_id(recorded, run_id) then
    freeze(members, 0)
  end
  redis.call('HSET', CRAWL, 'run_id', run_id)
end
