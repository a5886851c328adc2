#!lua
-- make_index: make the index's keys, before a dump is loaded into them.
-- Keys:    the index's
-- Returns: nothing.
-- Atomic:  the keys come together. Safe to resend.
--include _index
make_index()
