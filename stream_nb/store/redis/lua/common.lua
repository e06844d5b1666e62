-- Put in front of every script, after the constants and the KEY table.
-- ARGV[1] is the generation that the keys belong to. A script answers nil if that one lacks the client's role.
local generation, request = ARGV[1], cmsgpack.unpack(ARGV[2])
local STEP = 1000 -- `unpack` fails at 8,000 items

local function is_current() return redis.call('GET', KEY.own_role) == generation end

-- The key of the role that the generation has, if any.
local function role_key()
  for _, key in ipairs(ROLE_KEYS) do
    if redis.call('GET', key) == generation then return key end
  end
end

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

-- Like `get_many`, but it stops soon after `room` bytes. Also returns the room that is left.
local function get_some(name, keys, room)
  local values, few = {}, 250
  for from = 1, #keys, few do
    if room <= 0 then break end
    local found = redis.call('HMGET', KEY[name], unpack(keys, from, math.min(from + few - 1, #keys)))
    for i = 1, #found do
      local value = found[i] or ''
      values[from + i - 1], room = value, room - #value
    end
  end
  return values, room
end

-- What an awaiting message counts towards the cap.
local function awaiting_size(key)
  local length = redis.call('HSTRLEN', KEY.awaiting, key)
  return length > 0 and #key + length + AWAITING_OVERHEAD or 0
end

local function delete_awaiting(keys)
  local size = tonumber(redis.call('HGET', KEY.state, 'awaiting_bytes'))
  if not size then return end
  for _, key in ipairs(keys) do size = size - awaiting_size(key) end
  call_in_steps('HDEL', KEY.awaiting, keys)
  call_in_steps('ZREM', KEY.awaiting_times, keys)
  redis.call('HSET', KEY.state, 'awaiting_bytes', digits(size))
end

local function put_many(name, keys, values)
  if name == 'awaiting' then return delete_awaiting(keys) end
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

local function is_repeated()
  local last = redis.call('HGET', KEY.writers, request.writer)
  return last and cmsgpack.unpack(last)[1] >= request.sequence
end

-- The answer to a commit whose generation has lost its role. It may have been applied before that, and then
-- it came along to the new generation, where it must not be made again.
local function out_of_force() return is_repeated() and 'repeated' or nil end

-- The log holds, per version, the stamp before it and the rows it touched; and under "VERSION+" other keys.
-- Those are a map by table. Its first key is this one.
local LOGGED_COUNTERS = cmsgpack.pack('counters')

local function read_log(version)
  local entry = redis.call('HGET', KEY.log, digits(version))
  if entry then return string.sub(entry, 1, 8), string.sub(entry, 9) end
end

-- Whether the log leads from an earlier version, given with its stamp, to the present one.
local function log_reaches(since, version)
  return since.version < version and read_log(since.version + 1) == since.stamp
end

-- The rows of each commit since then. False if they are not known, or take more than `room` bytes.
local function logged_rows(since, version, room)
  if not log_reaches(since, version) then return false end
  local parts = {}
  for later = since.version + 1, version do
    local _, rows = read_log(later)
    room = room - #rows
    if room < 0 then return false end
    parts[#parts + 1] = rows
  end
  return parts
end
