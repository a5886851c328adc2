#!lua
-- take: lease entries from the heads of hosts' queues.
-- Keys:    the bucket's
-- Args:    1 token  2... pairs of host and most entries to take
-- Returns: for each host {entries still waiting, entry...}; or "lost" if the token does not own
--          the bucket (nothing is written).
-- Atomic:  an entry leaves the queue and is leased in one step. A resend takes further entries.
--include _bucket
--include _queue
local RECORD_HEADER = 14

-- Leases up to `wanted` records of the host's first pack, and adds their entries to `taken`.
local function take_from_first_pack(host, wanted, taken)
  local pack = redis.call('ZRANGE', QUEUE,
    '[' .. host .. '\0', '(' .. host .. '\1', 'BYLEX', 'LIMIT', '0', '1')[1]
  local lane, body = string.sub(pack, 1, #host + 5), #host + 10
  local at, leases = body, {}
  while at <= #pack and #leases < 2 * wanted do
    local after = at + RECORD_HEADER + struct.unpack('>I3', pack, at + RECORD_HEADER - 3)
    local entry = lane .. string.sub(pack, at, after - 1)
    leases[#leases + 1] = string.sub(pack, at, at + 9)
    leases[#leases + 1] = entry
    taken[#taken + 1], at = entry, after
  end
  redis.call('HSET', LEASED, unpack(leases))
  remove_pack(lane, (struct.unpack('>I4', pack, #lane + 1)))
  if at <= #pack then
    redis.call('ZADD', QUEUE, '0', string.sub(pack, 1, body - 1) .. string.sub(pack, at))
  end
end

if not owns(ARGV[1]) then return 'lost' end
local answers = {}
for index = 2, #ARGV, 2 do
  local host, taken = ARGV[index], {}
  local length = tonumber(redis.call('HGET', LENGTHS, host)) or 0
  local wanted = math.min(length, tonumber(ARGV[index + 1]))
  while #taken < wanted do take_from_first_pack(host, wanted - #taken, taken) end
  if wanted == length then
    redis.call('HDEL', LENGTHS, host)
  else
    redis.call('HSET', LENGTHS, host, length - wanted)
  end
  answers[#answers + 1] = {length - wanted, unpack(taken)}
end
return answers
