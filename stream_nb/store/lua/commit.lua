-- One commit. A script that fails keeps its earlier writes, so all checks and sums come first.
if not is_current() then return nil end
local policy = not request.frees and unsafe_policy()
if policy then return policy end
local last = redis.call('HGET', KEY.writers, request.writer)
if last and cmsgpack.unpack(last)[1] >= request.sequence then return 'repeated' end
if not holds(request.assumes) then return 'conflict' end

local version, parent, time = read_state()
version, time = version + 1, math.max(time, request.time)
local row_keys = request.rows
local rows = changed_rows(row_keys, request.widths, request.numbers, request.folds, version)
local erased = erased_rows(request.erase[1], request.erase[2])
local derived, classes, histograms = changed_totals()
local learned, prefix = request.learned, struct.pack('>I' .. VERSION_BYTES, version)
local entries = learned[2]
for i = 1, #entries do entries[i] = prefix .. entries[i] end

put_many('rows', row_keys, rows)
call_in_steps('HDEL', KEY.rows, erased)
put_many('ledger', learned[1], entries)
for name, entries in pairs(request.writes) do put_many(name, entries[1], entries[2]) end

for _, counters in ipairs({ request.counters, derived }) do
  for name, amount in pairs(counters) do
    if amount ~= '0' and redis.call('HINCRBY', KEY.counters, name, amount) == 0 then
      redis.call('HDEL', KEY.counters, name)
    end
  end
end
put_many('histograms', classes, histograms)

local function log_size(at)
  return redis.call('HSTRLEN', KEY.log, digits(at)) + redis.call('HSTRLEN', KEY.log, digits(at) .. '+')
end
local touched = #erased == 0 and request.spaced or request.spaced .. ' ' .. table.concat(erased, ' ')
redis.call('HSET', KEY.log, digits(version), parent .. touched, digits(version) .. '+', request.touched)
local log = redis.call('HMGET', KEY.state, 'log_start', 'log_bytes')
local start, size = tonumber(log[1]) or version, (tonumber(log[2]) or 0) + log_size(version)
while version - start >= LOG_MAX or (version - start >= LOG_MIN and size > LOG_MAX_BYTES) do
  size = size - log_size(start)
  redis.call('HDEL', KEY.log, digits(start), digits(start) .. '+')
  start = start + 1
end
redis.call('HSET', KEY.state, 'version', digits(version), 'stamp', request.stamp, 'time', digits(time),
  'log_start', digits(start), 'log_bytes', digits(size))

-- Each new writer clears a few old ones away. An expiry would let a volatile-* policy evict a live one.
if not last then
  local sample = redis.call('HRANDFIELD', KEY.writers, 4, 'WITHVALUES')
  for i = 1, #sample, 2 do
    if cmsgpack.unpack(sample[i + 1])[2] < time - WRITER_LIFE then redis.call('HDEL', KEY.writers, sample[i]) end
  end
end
redis.call('HSET', KEY.writers, request.writer, cmsgpack.pack({ request.sequence, time }))
return 'done'
