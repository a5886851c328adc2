-- The index's keys, the same in every script that touches it:
--   1 kept (hash: page key -> record)  2 anchors (hash: LSH key -> page keys, joined)
--   3 copies (zset: page key, entry)
-- Each keeps a filler member, so that none comes or goes while its slot migrates.
--include _fence
local PAGES, LISTS, COPIES = unpack(KEYS)
local KEY_BYTES, FILLER = 8, '\255'

local function make_index()
  if redis.call('EXISTS', COPIES) == 1 then return end
  redis.call('ZADD', COPIES, '0', FILLER)
  redis.call('HSET', LISTS, FILLER, '')
  redis.call('HSET', PAGES, FILLER, '')
end
