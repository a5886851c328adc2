-- A bucket's keys, the same in every script that touches one:
--   1 state (hash: owner, counts, size of seen)  2 seen (hash: chunk number -> chunk)
--   3 queue (zset of packs)  4 lengths (hash: host -> entries waiting)
--   5 leased (hash: lease id -> entry)  6 failures (hash: lease id -> entry, reason)
--   7 notes (hash: name -> host state)
-- Each keeps a filler member, so that none comes or goes while its slot migrates.
-- packing.py states how entries, lanes, records and packs are laid out.
--include _fence
local STATE, SEEN, QUEUE, LENGTHS, LEASED, FAILURES, HOST_STATE = unpack(KEYS)
local FILLER = '\255'

local function make_bucket()
  if redis.call('EXISTS', QUEUE) == 1 then return end
  redis.call('ZADD', QUEUE, '0', FILLER)
  for _, key in ipairs({SEEN, LENGTHS, LEASED, FAILURES, HOST_STATE, STATE}) do
    redis.call('HSET', key, FILLER, '')
  end
end

local function owns(token)
  return redis.call('HGET', STATE, 'owner') == token
end

local function count(field, step)
  if step ~= 0 then redis.call('HINCRBY', STATE, field, step) end
end

-- Returns an entry's lane and record.
local function split(entry)
  local lane_end = string.find(entry, '\0', 1, true) + 4
  return string.sub(entry, 1, lane_end), string.sub(entry, lane_end + 1)
end
