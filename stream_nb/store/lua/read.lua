-- Values by key, the head if it has moved, and the rows that changed since the reader's version.
if not is_current() then return nil end
local version, stamp, time = read_state()
local clock = redis.call('TIME')
local now = math.max(clock[1] * 1000000 + clock[2], time)

local values = {}
for name, keys in pairs(request.keys) do values[#values + 1] = { name, get_many(name, keys) } end
if stamp == request.stamp then return cmsgpack.pack({ now, values }) end

local function changed_rows()
  if request.version >= version or read_log(request.version + 1) ~= request.stamp then return false end
  local parts, size = {}, 0
  for later = request.version + 1, version do
    local _, rows = read_log(later)
    size = size + #rows
    if size > LOG_READ_BYTES then return false end
    parts[#parts + 1] = rows
  end
  return table.concat(parts, ' ')
end

local changed, stale = false, {}
if request.watched then
  changed = changed_rows()
  local touched = {}
  if changed and request.watched ~= '' then
    for key in string.gmatch(changed, '[^ ]+') do touched[key] = true end
  end
  for key in string.gmatch(request.watched, '[^ ]+') do
    if not changed or touched[key] then stale[#stale + 1] = key end
  end
end
return cmsgpack.pack({ now, values, read_head(request.histograms), changed, stale, get_many('rows', stale) })
