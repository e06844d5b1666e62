-- Keeps tagged messages until their label comes, dropping the oldest past an age or a size.
if not is_writable() or (role_key() or KEY.current) ~= KEY.current then return nil end
local size = tonumber(redis.call('HGET', KEY.state, 'awaiting_bytes')) or 0

local function forget(key) size = size - awaiting_size(key) end

local keys, values, set, index = request.entries[1], request.entries[2], {}, {}
for i, key in ipairs(keys) do
  forget(key)
  size = size + #key + #values[i] + AWAITING_OVERHEAD
  set[2 * i - 1], set[2 * i] = key, values[i]
  index[2 * i - 1], index[2 * i] = digits((struct.unpack('>I' .. TIME_BYTES, values[i]))), key
end
call_in_steps('HSET', KEY.awaiting, set)
call_in_steps('ZADD', KEY.awaiting_times, index)

-- Bounded, so that a long backlog is cleared over several calls.
for _ = 1, 2 * #keys + 2 * STEP do
  local first = redis.call('ZRANGE', KEY.awaiting_times, 0, 0, 'WITHSCORES')
  if not first[1] or (size <= request.max_bytes and tonumber(first[2]) >= request.oldest) then break end
  forget(first[1])
  redis.call('HDEL', KEY.awaiting, first[1])
  redis.call('ZREM', KEY.awaiting_times, first[1])
end
redis.call('HSET', KEY.state, 'awaiting_bytes', digits(size))
return 'done'
