#!lua
-- offer: add each page to the index, unless it has a neighbour that the caller does not know.
--        A neighbour is an indexed page that is listed under one of the page's LSH keys.
-- Keys:    the index's
-- Args:    1 most pages in a list  2 the offers in MessagePack, each a page key, record, LSH keys,
--          how many lists to join, keys of the known neighbours
-- Returns: for each offer, {} if it was added. Else {its lists joined, key, record, key, record...}
--          of all its neighbours, for ranking.py; or of itself, if it was indexed before.
-- Atomic:  of two pages with an LSH key in common, the later is shown the earlier. A resend finds
--          the page indexed before.
--include _index
local FULL = tonumber(ARGV[1]) * KEY_BYTES

local function neighbours(joined, known)
  local keys, is_new, reply, has_new = {}, {}, {joined}, false
  for at = 1, #joined, KEY_BYTES do
    local key = string.sub(joined, at, at + KEY_BYTES - 1)
    if not is_new[key] then keys[#keys + 1], is_new[key] = key, true end
  end
  for _, key in ipairs(known) do is_new[key] = false end
  for index, record in ipairs(redis.call('HMGET', PAGES, unpack(keys))) do
    if record then
      reply[#reply + 1] = keys[index]
      reply[#reply + 1] = record
      has_new = has_new or is_new[keys[index]]
    end
  end
  return has_new and reply
end

local function offer(key, record, lsh_keys, places, known)
  local own = redis.call('HGET', PAGES, key)
  if own then return {'', key, own} end
  local lists, fields = redis.call('HMGET', LISTS, unpack(lsh_keys)), {}
  for index, list in ipairs(lists) do lists[index] = list or '' end
  local joined = table.concat(lists)
  local reply = joined ~= '' and neighbours(joined, known)
  if reply then return reply end
  for index, list in ipairs(lists) do  -- As ranking.lists_to_join.
    if places > 0 and #list < FULL then
      places = places - 1
      if not string.find(list, key, 1, true) then
        fields[#fields + 1] = lsh_keys[index]
        fields[#fields + 1] = list .. key
      end
    end
  end
  if #fields > 0 then redis.call('HSET', LISTS, unpack(fields)) end
  redis.call('HSET', PAGES, key, record)
  return {}
end

make_index()
local replies = {}
for index, one in ipairs(cmsgpack.unpack(ARGV[2])) do replies[index] = offer(unpack(one)) end
return replies
