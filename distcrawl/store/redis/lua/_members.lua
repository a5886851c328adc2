-- The control keys, the same in every script that asks who is a member:
--   1 crawl (hash: the record, counters, run_id, frozen_until)  2 members (hash: node -> member)
--   3 statuses (hash: node -> status)  4 moves (hash: bucket -> node)  5 log (stream)
--   6 permits (set of lease ids)
-- Times are seconds, by the Redis clock.
local CRAWL, MEMBERS, STATUSES, MOVES, LOG, PERMITS = unpack(KEYS, 1, 6)
local MEMBER = '>dddB'  -- Expiry, lease length, weight, busy; the token follows.
local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6
local frozen_until = tonumber(redis.call('HGET', CRAWL, 'frozen_until')) or 0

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

local function remove_silent(members)
  for node, member in pairs(members) do
    if not is_live(member) then
      remove_member(node)
      members[node] = nil
    end
  end
end

-- Freezes the crawl for the longest lease that someone may still believe in.
local function freeze(members, lease)
  for _, member in pairs(members) do lease = math.max(lease, member.lease) end
  frozen_until = math.max(frozen_until, now + lease)
  redis.call('HSET', CRAWL, 'frozen_until', frozen_until)
end

-- Members listed by another server process may have done more than this one knows of.
local function note_run_id(run_id, members)
  if run_id == '' or run_id == redis.call('HGET', CRAWL, 'run_id') then return end
  if next(members) then freeze(members, 0) end
  redis.call('HSET', CRAWL, 'run_id', run_id)
end
