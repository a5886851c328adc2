#!lua
-- offer: file each page, unless the index has candidates that its node has not yet cleared.
-- Keys:    the index's
-- Args:    1 most candidates  2 most pages under an anchor
--          3... offers, each in MessagePack: key, record, anchors, places, cleared keys
-- Returns: for each offer, keys and records in turn: its own if it was filed before, else the
--          candidates'. None if it has been filed now.
-- Atomic:  of two pages with an anchor in common, the later is shown the earlier. A resend finds
--          the page filed before.
--include _index
local MOST_CANDIDATES, FULL = tonumber(ARGV[1]), tonumber(ARGV[2]) * KEY_BYTES

-- The keys in the lists: those in most lists first, and then in the order that they were met.
local function ranked(lists)
  local keys, scores = {}, {}
  for _, list in ipairs(lists) do
    for at = 1, list and #list or 0, KEY_BYTES do
      local key = string.sub(list, at, at + KEY_BYTES - 1)
      if not scores[key] then
        keys[#keys + 1] = key
        scores[key] = 1 / (#keys + 1)
      end
      scores[key] = scores[key] + 1
    end
  end
  table.sort(keys, function(one, other) return scores[one] > scores[other] end)
  return keys
end

local function candidates(lists, cleared)
  local is_cleared, found, count = {}, {}, 0
  for _, key in ipairs(cleared) do is_cleared[key] = true end
  for _, key in ipairs(ranked(lists)) do
    local record = redis.call('HGET', KEPT, key)
    if record then
      if not is_cleared[key] then
        found[#found + 1] = key
        found[#found + 1] = record
      end
      count = count + 1
      if count == MOST_CANDIDATES then break end
    end
  end
  return found
end

local function file(key, record, anchors, places, lists)
  local fields = {}
  for index, anchor in ipairs(anchors) do
    local list = lists[index] or ''
    if places > 0 and #list < FULL then
      places = places - 1
      if not string.find(list, key, 1, true) then
        fields[#fields + 1] = anchor
        fields[#fields + 1] = list .. key
      end
    end
  end
  if #fields > 0 then redis.call('HSET', ANCHORS, unpack(fields)) end
  redis.call('HSET', KEPT, key, record)
end

local function offer(key, record, anchors, places, cleared)
  local own = redis.call('HGET', KEPT, key)
  if own then return {key, own} end
  local lists = redis.call('HMGET', ANCHORS, unpack(anchors))
  local found = candidates(lists, cleared)
  if #found == 0 then file(key, record, anchors, places, lists) end
  return found
end

make_index()
local replies = {}
for index = 3, #ARGV do
  replies[index - 2] = offer(unpack(cmsgpack.unpack(ARGV[index])))
end
return replies
