-- The queue is one zset in byte order, so a host's packs lie together, by priority and then by age.
-- Packing many records into a member shares out the zset's 100 bytes of overhead.
local PACK_BYTES = 1984  -- Fills a 2 KiB allocation, with room for the node that Valkey puts in it.

-- A pack is removed by its prefix, which keeps its body out of the append-only file.
local function remove_pack(lane, number)
  redis.call('ZREMRANGEBYLEX', QUEUE,
    '[' .. lane .. struct.pack('>I4', number), '(' .. lane .. struct.pack('>I4', number + 1))
end

local function append(lane, records)
  local last = redis.call('ZRANGE', QUEUE,
    '(' .. lane .. '\255\255\255\255', '[' .. lane, 'BYLEX', 'REV', 'LIMIT', '0', '1')[1]
  local number = last and struct.unpack('>I4', last, #lane + 1) or 0
  local parts, size = {}, PACK_BYTES
  if last and #last + #records[1] <= PACK_BYTES then
    remove_pack(lane, number)
    parts, size = {last}, #last
  end
  for _, record in ipairs(records) do
    if size + #record > PACK_BYTES then
      if parts[1] then redis.call('ZADD', QUEUE, '0', table.concat(parts)) end
      number = number + 1
      parts, size = {lane, struct.pack('>I4', number)}, #lane + 4
    end
    parts[#parts + 1], size = record, size + #record
  end
  redis.call('ZADD', QUEUE, '0', table.concat(parts))
end

-- Queues the entries, and returns the hosts whose queues were empty.
local function push(entries)
  local lanes, records, woken = {}, {}, {}
  for _, entry in ipairs(entries) do
    local lane, record = split(entry)
    if records[lane] then
      table.insert(records[lane], record)
    else
      lanes[#lanes + 1], records[lane] = lane, {record}
    end
  end
  for _, lane in ipairs(lanes) do
    append(lane, records[lane])
    local host, added = string.sub(lane, 1, -6), #records[lane]
    if redis.call('HINCRBY', LENGTHS, host, added) == added then woken[#woken + 1] = host end
  end
  return woken
end
