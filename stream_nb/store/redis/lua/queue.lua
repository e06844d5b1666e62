-- The first entries of an ordered table, or the last ones before a key.
if not is_current() then return nil end
local order = KEY[request.table .. '_order']
local keys = request.before and redis.call('ZRANGE', order, '(' .. request.before, '-', 'BYLEX', 'REV', 'LIMIT', 0, request.limit)
  or redis.call('ZRANGE', order, 0, request.limit - 1)
return cmsgpack.pack({ keys, get_many(request.table, keys) })
