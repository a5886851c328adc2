#!lua
-- withdraw: take pages out of the index.
-- Keys:    the index's
-- Args:    1... page keys
-- Returns: for each page its copies: the page's key, then the entry.
-- Atomic:  no copy is added between the two steps. Safe to resend, since the copies stay.
--include _index
redis.call('HDEL', PAGES, unpack(ARGV))
local copies = {}
for index, key in ipairs(ARGV) do
  copies[index] = redis.call('ZRANGE', COPIES, '(' .. key, '(' .. key .. FILLER, 'BYLEX')
end
return copies
