-- Put in front of every script, after the constants and the KEY table.
-- ARGV[1] is the generation that the keys belong to. A script answers nil if that one is not in force.
local generation, request = ARGV[1], cmsgpack.unpack(ARGV[2])
local STEP = 1000 -- `unpack` fails at 8,000 items

local function is_current() return redis.call('GET', KEY.current) == generation end
local function is_writable() return redis.call('SISMEMBER', KEY.generations, generation) == 1 end

-- `tostring` would keep only 14 digits.
local function digits(number) return string.format('%d', number) end

local function call_in_steps(command, key, items)
  for from = 1, #items, STEP do
    redis.call(command, key, unpack(items, from, math.min(from + STEP - 1, #items)))
  end
end

-- Values in the order of their keys, with '' for an absent one.
local function get_many(name, keys)
  local values = {}
  for from = 1, #keys, STEP do
    local found = redis.call('HMGET', KEY[name], unpack(keys, from, math.min(from + STEP - 1, #keys)))
    for i = 1, #found do values[from + i - 1] = found[i] or '' end
  end
  return values
end

local function put_many(name, keys, values)
  local set, delete, n, order = {}, {}, 0, KEY[name .. '_order']
  for i = 1, #keys do
    local key, value = keys[i], values[i]
    if value == '' then
      delete[#delete + 1] = key
    else
      set[n + 1], set[n + 2], n = key, value, n + 2
      if order then redis.call('ZADD', order, 0, key) end
      if n == STEP then
        redis.call('HSET', KEY[name], unpack(set))
        n = 0
      end
    end
  end
  if n > 0 then redis.call('HSET', KEY[name], unpack(set, 1, n)) end
  call_in_steps('HDEL', KEY[name], delete)
  if order then call_in_steps('ZREM', order, delete) end
end

local function holds(assumes)
  for name, entries in pairs(assumes) do
    local stored, assumed = get_many(name, entries[1]), entries[2]
    for i = 1, #stored do
      if stored[i] ~= assumed[i] then return false end
    end
  end
  return true
end

-- The name of the eviction policy, if it can drop keys that have no expiry. A user may be denied INFO.
local function unsafe_policy()
  local info = redis.pcall('INFO', 'memory')
  return type(info) == 'string' and string.match(info, 'maxmemory_policy:(allkeys[%w-]*)')
end

local function read_state()
  local state = redis.call('HMGET', KEY.state, 'version', 'stamp', 'time')
  local version, stamp, time = tonumber(state[1]), state[2], tonumber(state[3])
  if not (version and stamp and time) then error('the version cannot be read') end
  return version, stamp, time
end

local function read_head(with_histograms)
  local version, stamp, time = read_state()
  return {
    version, stamp, time, redis.call('HGET', KEY.state, 'meta'), redis.call('HGETALL', KEY.counters),
    with_histograms and redis.call('HGETALL', KEY.histograms) or {},
  }
end

-- The log holds, per version, the stamp before it and the rows it touched; and under "VERSION+" other keys.
local function read_log(version)
  local entry = redis.call('HGET', KEY.log, digits(version))
  if entry then return string.sub(entry, 1, 8), string.sub(entry, 9) end
end
