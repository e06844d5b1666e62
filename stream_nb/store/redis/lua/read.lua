-- Values by key, the head if it has moved, and the rows that changed since the reader's version.
if not is_current() then return nil end
local version, stamp, time = read_state()
local clock = redis.call('TIME')
local now = math.max(clock[1] * 1000000 + clock[2], time)

local values = {}
for name, keys in pairs(request.keys) do values[#values + 1] = { name, get_many(name, keys) } end
if stamp == request.stamp then return cmsgpack.pack({ now, values, false }) end

local changed, stale = false, {}
if request.watched then
  changed = logged_rows(request, version, LOG_READ_BYTES)
  changed = changed and table.concat(changed, ' ')
  local touched = {}
  if changed and request.watched ~= '' then
    for key in string.gmatch(changed, '[^ ]+') do touched[key] = true end
  end
  for key in string.gmatch(request.watched, '[^ ]+') do
    if not changed or touched[key] then stale[#stale + 1] = key end
  end
end
return cmsgpack.pack({ now, values, changed, stale, get_many('rows', stale), read_head(request.histograms) })
