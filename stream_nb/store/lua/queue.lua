-- The first entries of an ordered table.
if not is_current() then return nil end
local keys = redis.call('ZRANGE', KEY[request.table .. '_order'], 0, request.limit - 1)
return cmsgpack.pack({ keys, get_many(request.table, keys) })
