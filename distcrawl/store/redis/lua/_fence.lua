-- A script's first key is its group's guard. While that has a fence (see KeyGroup in keys.py), the script
-- ends here, and its caller tries again.
if redis.call('HEXISTS', KEYS[1], 'fence') == 1 then
  return redis.error_reply('TRYAGAIN These keys are being copied to another server')
end
