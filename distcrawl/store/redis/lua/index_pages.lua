#!lua
-- index_pages: on a cluster, write one group's share of the pages that were added.
-- Keys:    the index group's
-- Args:    1 most pages in a list
--          2... triples: "page", a page's key and its record; or "list", an LSH key and a page's key
-- Returns: nothing.
-- Atomic:  what another node has added meanwhile stays. Safe to resend.
--include _index
make_index()
for index = 2, #ARGV, 3 do
  local kind, name, value = unpack(ARGV, index, index + 2)
  if kind == 'page' then
    redis.call('HSETNX', PAGES, name, value)
  else
    local list = redis.call('HGET', LISTS, name) or ''
    if #list < ARGV[1] * KEY_BYTES and not string.find(list, value, 1, true) then
      redis.call('HSET', LISTS, name, list .. value)
    end
  end
end
