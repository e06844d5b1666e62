-- What both kinds of commit do. A script that fails keeps its earlier writes, so all checks and sums come first.

-- `moves` is {class, document counts in ascending order, the change in the number of words with each}.
-- The order of the stored map follows that of these changes, so it is the same for both kinds of commit.
local function changed_histograms(moves)
  local classes = {}
  for i, move in ipairs(moves) do classes[i] = digits(move[1]) end
  local values = get_many('histograms', classes)
  for i, move in ipairs(moves) do
    -- The entry for 0 keeps cmsgpack from taking the table for an array.
    local histogram, changes = values[i] ~= '' and cmsgpack.unpack(values[i]) or { [0] = 0 }, move[3]
    for at, documents in ipairs(move[2]) do
      local words = changes[at] + (histogram[documents] or 0)
      histogram[documents] = words > 0 and words or nil
    end
    values[i] = next(histogram, (next(histogram))) and cmsgpack.pack(histogram) or ''
  end
  return classes, values
end

-- Returns the names of those that changed.
local function add_to_counters(...)
  local names = {}
  for _, counters in ipairs({ ... }) do
    for name, amount in pairs(counters) do
      if amount ~= '0' then
        names[#names + 1] = name
        if redis.call('HINCRBY', KEY.counters, name, amount) == 0 then redis.call('HDEL', KEY.counters, name) end
      end
    end
  end
  return names
end

local function log_size(at)
  return redis.call('HSTRLEN', KEY.log, digits(at)) + redis.call('HSTRLEN', KEY.log, digits(at) .. '+')
end

local function note_writer(time)
  -- Each new writer clears a few old ones away. An expiry would let a volatile-* policy evict a live one.
  if redis.call('HSET', KEY.writers, request.writer, cmsgpack.pack({ request.sequence, time })) == 0 then return end
  local sample = redis.call('HRANDFIELD', KEY.writers, 5, 'WITHVALUES')
  for i = 1, #sample, 2 do
    if cmsgpack.unpack(sample[i + 1])[2] < time - WRITER_LIFE then redis.call('HDEL', KEY.writers, sample[i]) end
  end
end

-- Logs the commit and makes it the present version. `rows` has the keys with spaces between them.
local function finish(version, parent, time, rows, counters)
  -- The map of touched keys begins with an empty list of counters, whose last byte this replaces.
  local before = 1 + #LOGGED_COUNTERS
  local others = request.touched:sub(1, before) .. cmsgpack.pack(counters) .. request.touched:sub(before + 2)
  redis.call('HSET', KEY.log, digits(version), parent .. rows, digits(version) .. '+', others)
  local log = redis.call('HMGET', KEY.state, 'log_start', 'log_bytes')
  local start, size = tonumber(log[1]) or version, (tonumber(log[2]) or 0) + log_size(version)
  while version - start >= LOG_MAX or (version - start >= LOG_MIN and size > LOG_MAX_BYTES) do
    size = size - log_size(start)
    redis.call('HDEL', KEY.log, digits(start), digits(start) .. '+')
    start = start + 1
  end
  time = math.max(time, request.time)
  redis.call('HSET', KEY.state, 'version', digits(version), 'stamp', request.stamp, 'time', digits(time),
    'log_start', digits(start), 'log_bytes', digits(size))
  note_writer(time)
end
