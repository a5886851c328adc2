#!lua
-- recount: move URLs from one count to another, in the notes that correct the crawl's counts.
-- Keys:    the bucket's
-- Args:    1... triples of a URL's note, the count that has it unless the note names another, and
--          the count that should have it. Each is the name of a note.
-- Returns: nothing.
-- Atomic:  the URL's note and both counts change in one step. Safe to resend.
--include _bucket
for index = 1, #ARGV, 3 do
  local name, target = ARGV[index], ARGV[index + 2]
  local source = redis.call('HGET', HOST_STATE, name) or ARGV[index + 1]
  if source ~= target then
    make_bucket()
    redis.call('HSET', HOST_STATE, name, target)
    redis.call('HINCRBY', HOST_STATE, source, -1)
    redis.call('HINCRBY', HOST_STATE, target, 1)
  end
end
