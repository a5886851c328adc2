-- take_batch: move entries of a start-URL key into a batch, which its taker deletes when done.
-- Keys:    1 the start URLs (list, set or zset)  2 batches (hash: name -> {deadline, entries})
-- Args:    1 "list", "set" or "zset"  2 batch size  3 a new name  4 seconds to finish a batch
-- Returns: {batches under way}, or {batches under way, name, entries}. A batch whose deadline has
--          passed is given again, under its old name, before any new one.
-- Atomic:  no entry is ever in neither key. Safe to resend.
local kind, size, name, patience = ARGV[1], tonumber(ARGV[2]), ARGV[3], tonumber(ARGV[4])
local now = tonumber(redis.call('TIME')[1])

local function give(batch, entries)
  redis.call('HSET', KEYS[2], batch, cmsgpack.pack({now + patience + 1, entries}))
  return {redis.call('HLEN', KEYS[2]), batch, entries}
end

local batches = redis.call('HGETALL', KEYS[2])
for i = 1, #batches, 2 do
  local deadline, entries = unpack(cmsgpack.unpack(batches[i + 1]))
  if deadline <= now or batches[i] == name then return give(batches[i], entries) end
end

local entries = {}
if kind == 'list' then
  entries = redis.call('LPOP', KEYS[1], size) or {}
elseif kind == 'set' then
  entries = redis.call('SPOP', KEYS[1], size)
else
  local scored = redis.call('ZPOPMAX', KEYS[1], size)
  for i = 1, #scored, 2 do entries[#entries + 1] = scored[i] end
end
if #entries == 0 then return {#batches / 2} end
return give(name, entries)
