#!lua
-- ack: end leases, and count how they ended.
-- Keys:    the bucket's
-- Args:    1 token  2... triples of outcome (its number), lease id, and what to keep:
--          the entry for REQUEUED, the entry and its reason for FAILED and PARKED, else ""
-- Returns: "settled", or "lost" if the token does not own the bucket (nothing is written).
-- Atomic:  a lease ends and its entry is requeued or kept in one step. Safe to resend.
--include _bucket
--include _queue
if not owns(ARGV[1]) then return 'lost' end
local PAGE, DUPLICATE, FAILED, SKIPPED, REQUEUED, PARKED = 1, 2, 3, 4, 6, 7  -- 5 is not counted.
local ended = {0, 0, 0, 0, 0, 0, 0}
local settled, requeued = 0, {}
for index = 2, #ARGV, 3 do
  local outcome, lease_id, kept = tonumber(ARGV[index]), ARGV[index + 1], ARGV[index + 2]
  if redis.call('HDEL', LEASED, lease_id) == 1 then
    settled, ended[outcome] = settled + 1, ended[outcome] + 1
    if outcome == REQUEUED then
      requeued[#requeued + 1] = kept
    elseif outcome == FAILED or outcome == PARKED then
      redis.call('HSET', FAILURES, lease_id, kept)
    end
  end
end
push(requeued)
count('added', ended[REQUEUED])
count('settled', settled)
count('pages', ended[PAGE])
count('duplicates', ended[DUPLICATE])
count('failed', ended[FAILED])
count('skipped', ended[SKIPPED] + ended[PARKED])
return 'settled'
