#!lua
-- forget: unmark a settled entry, and drop it if it is kept.
-- Keys:    the bucket's
-- Args:    1 fingerprint  2 the count that a kept entry leaves: "failed" or "skipped"
-- Returns: nothing.
-- Atomic:  no retry can queue a kept entry whose mark is gone. Safe to resend.
--include _bucket
--include _seen
local index, chunk, at = find_mark(ARGV[1])
if not at then return end
count(ARGV[2], -redis.call('HDEL', FAILURES, string.sub(chunk, at, at + MARK - 1)))
write_chunk(index, string.sub(chunk, 1, at - 1) .. string.sub(chunk, at + MARK))
save_seen()
