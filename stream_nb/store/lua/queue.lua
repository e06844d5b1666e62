-- The first entries of an ordered table, or evenly spaced ones.
if not is_current() then return nil end
local order, keys = KEY[request.table .. '_order'], {}
local size = redis.call('ZCARD', order)
if request.spread and size > request.limit then
  for i = 1, request.limit do
    local rank = digits(math.floor((i - 1) * size / request.limit))
    keys[i] = redis.call('ZRANGE', order, rank, rank)[1]
  end
else
  keys = redis.call('ZRANGE', order, 0, request.limit - 1)
end
return cmsgpack.pack({ keys, get_many(request.table, keys) })
