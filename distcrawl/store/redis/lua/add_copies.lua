#!lua
-- add_copies: record the entries that were dropped as duplicates of an indexed page.
-- Keys:    the index's
-- Args:    1... copies: the page's key, then the entry
-- Returns: for each copy 1, or 0 if the page is not indexed (nothing is written).
-- Atomic:  a withdrawal either gives the copy or comes first and has it refused. Safe to resend.
--include _index
local taken = {}
for index, copy in ipairs(ARGV) do
  taken[index] = redis.call('HEXISTS', PAGES, string.sub(copy, 1, KEY_BYTES))
  if taken[index] == 1 then redis.call('ZADD', COPIES, '0', copy) end
end
return taken
