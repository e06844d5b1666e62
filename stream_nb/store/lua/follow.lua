-- The present values of what the next few commits touched, and the head once there are no more.
if not is_current() then return nil end
local version, stamp = read_state()
local at, size, touched = request.version, 0, { rows = {} }
if stamp ~= request.stamp and (at >= version or read_log(at + 1) ~= request.stamp) then return nil end

while at < version and size <= LOG_READ_BYTES do
  at = at + 1
  local _, rows = read_log(at)
  local others = redis.call('HGET', KEY.log, digits(at) .. '+')
  size = size + #rows + #others
  for key in string.gmatch(rows, '[^ ]+') do touched.rows[key] = true end
  for name, keys in pairs(cmsgpack.unpack(others)) do
    touched[name] = touched[name] or {}
    for _, key in ipairs(keys) do touched[name][key] = true end
  end
end

local tables = {}
for name, set in pairs(touched) do
  local keys = {}
  for key in pairs(set) do keys[#keys + 1] = key end
  tables[#tables + 1] = { name, keys, get_many(name, keys) }
end
if at < version then return cmsgpack.pack({ at, (read_log(at + 1)), tables, false }) end
return cmsgpack.pack({ at, stamp, tables, read_head(true) })
