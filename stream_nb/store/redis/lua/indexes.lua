-- For each table that has a sorted set as its index: its name, its size and the index's size.
if not is_current() then return nil end
local sizes = {}
for name, index in pairs({ human = 'human_order', auto = 'auto_order', awaiting = 'awaiting_times' }) do
  sizes[#sizes + 1] = { name, redis.call('HLEN', KEY[name]), redis.call('ZCARD', KEY[index]) }
end
return cmsgpack.pack(sizes)
