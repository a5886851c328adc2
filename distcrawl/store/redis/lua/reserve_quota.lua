#!lua
-- reserve_quota: reserve pages while fewer than the limit are spent or reserved.
-- Keys:    the control keys
-- Args:    1 node  2 token  3 limit  4... lease ids
-- Returns: 1 or 0 for each lease id; or "lost" if the member is not live (nothing is written).
-- Atomic:  the limit is exact over all nodes. Safe to resend.
--include _members
local member = read_member(ARGV[1])
if not (member and member.token == ARGV[2] and is_live(member)) then return 'lost' end
local spent = tonumber(redis.call('HGET', CRAWL, 'spent')) or 0
local free, granted = tonumber(ARGV[3]) - spent - redis.call('SCARD', QUOTA), {}
for index = 4, #ARGV do
  if free > 0 then
    free = free - redis.call('SADD', QUOTA, ARGV[index])
    granted[#granted + 1] = 1
  else
    granted[#granted + 1] = redis.call('SISMEMBER', QUOTA, ARGV[index])
  end
end
return granted
