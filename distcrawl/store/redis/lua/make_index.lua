#!lua
-- make_index: make the index's keys, before parts of another are loaded into them.
-- Keys:    the index's
-- Returns: nothing.
-- Atomic:  the keys come together. Safe to resend.
--include _index
make_index()
