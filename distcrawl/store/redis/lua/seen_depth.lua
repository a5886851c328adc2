#!lua flags=no-writes
-- seen_depth: look a fingerprint up.
-- Keys:    the bucket's
-- Args:    1 fingerprint
-- Returns: its least depth, or -1 if it was never seen.
-- Atomic:  reads only.
--include _bucket
--include _seen
local _, chunk, at = find_mark(ARGV[1])
return at and struct.unpack('>I2', chunk, at + 8) or -1
