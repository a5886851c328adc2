-- The seen set, by linear hashing. A mark is a fingerprint and its least depth, ten bytes in all,
-- and a chunk is a string of marks. There is one chunk for every 64 marks: each time the set has
-- grown by that many, one chunk is split, so no step costs more as the set grows.
local MARK, MARKS_A_CHUNK = 10, 64
local seen_size = tonumber(redis.call('HGET', STATE, 'seen')) or 0
local chunk_count = math.floor(seen_size / MARKS_A_CHUNK) + 1
local chunks, changed = {}, {}

local function power_of_two_within(number)
  return 2 ^ (select(2, math.frexp(number)) - 1)
end

local round = power_of_two_within(chunk_count)  -- The count when this round of splits began.

local function chunk_of(marks, at)
  local high, low = struct.unpack('>I4I4', marks, at)
  local index = (high + low) % (2 * round)
  return index < chunk_count and index or index - round
end

local function read_chunk(index)
  chunks[index] = chunks[index] or redis.call('HGET', SEEN, index) or ''
  return chunks[index]
end

local function write_chunk(index, chunk)
  chunks[index], changed[index] = chunk, true
end

-- Returns the number and content of the fingerprint's chunk, and its place there or nil.
local function find_mark(mark)
  local index, fingerprint = chunk_of(mark, 1), string.sub(mark, 1, 8)
  local chunk, at = read_chunk(index), 0
  repeat
    at = string.find(chunk, fingerprint, at + 1, true)
  until not at or at % MARK == 1  -- A match across two marks is none.
  return index, chunk, at
end

-- Returns 'new', or with `lower`, 'shallower' if the depth was lowered; else nothing has changed.
local function see(mark, lower)
  local index, chunk, at = find_mark(mark)
  if not at then
    write_chunk(index, chunk .. mark)
    seen_size = seen_size + 1
    return 'new'
  end
  if lower and struct.unpack('>I2', mark, 9) < struct.unpack('>I2', chunk, at + 8) then
    write_chunk(index, string.sub(chunk, 1, at - 1) .. mark .. string.sub(chunk, at + MARK))
    return 'shallower'
  end
end

local function split_chunk()
  local old, new = chunk_count - round, chunk_count
  local chunk, halves = read_chunk(old), {[old] = {}, [new] = {}}
  chunk_count = chunk_count + 1
  for at = 1, #chunk, MARK do
    table.insert(halves[chunk_of(chunk, at)], string.sub(chunk, at, at + MARK - 1))
  end
  write_chunk(old, table.concat(halves[old]))
  write_chunk(new, table.concat(halves[new]))
  round = power_of_two_within(chunk_count)
end

local function save_seen()
  if not next(changed) then return end
  while chunk_count * MARKS_A_CHUNK <= seen_size do split_chunk() end
  local fields = {}
  for index in pairs(changed) do
    fields[#fields + 1] = index
    fields[#fields + 1] = chunks[index]
  end
  redis.call('HSET', SEEN, unpack(fields))
  redis.call('HSET', STATE, 'seen', seen_size)
end
