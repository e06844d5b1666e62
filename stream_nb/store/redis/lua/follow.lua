-- The present values of what the next few commits touched, and the head once there are no more.
-- If those values are too many bytes, the last keys come without one, and there is no head.
if not is_current() then return nil end
local version, stamp = read_state()
if stamp ~= request.stamp and not log_reaches(request, version) then return nil end
local at, size, count, touched = request.version, 0, 0, { rows = { keys = {}, seen = {} } }

local function note(table, key)
  if not table.seen[key] then table.seen[key], table.keys[#table.keys + 1], count = true, key, count + 1 end
end

while at < version and size <= LOG_READ_BYTES and count <= STEP_KEYS do
  at = at + 1
  local _, rows = read_log(at)
  local others = redis.call('HGET', KEY.log, digits(at) .. '+')
  size = size + #rows + #others
  for key in string.gmatch(rows, '[^ ]+') do note(touched.rows, key) end
  for name, keys in pairs(cmsgpack.unpack(others)) do
    if name ~= 'counters' then -- those come with the head
      touched[name] = touched[name] or { keys = {}, seen = {} }
      for _, key in ipairs(keys) do note(touched[name], key) end
    end
  end
end

local tables, room, is_whole = {}, STEP_BYTES, true
for name, table in pairs(touched) do
  local values
  values, room = get_some(name, table.keys, room)
  tables[#tables + 1], is_whole = { name, table.keys, values }, is_whole and #values == #table.keys
end
if at < version then return cmsgpack.pack({ at, (read_log(at + 1)), tables, false }) end
return cmsgpack.pack({ at, stamp, tables, is_whole and read_head(true) })
