-- A commit whose rows the client has merged, from those of the version with the stamp `request.parent`.
-- ARGV[3] names the rows for the log. Each later one is the arguments of one of `request.calls`:
-- an HMGET of keys that must be absent, or an HSET or HDEL.
if not is_current() then return nil end

local function call(i)
  return redis.call(request.calls[i][1], KEY[request.calls[i][2]], cmsgpack.unpack(ARGV[3 + i]))
end

local function commit()
  local policy = not request.frees and unsafe_policy()
  if policy then return policy end
  if is_repeated() then return 'repeated' end
  local version, parent, time = read_state()
  if parent ~= request.parent then return 'overtaken' end
  if not holds(request.assumes) then return 'conflict' end
  for i, planned in ipairs(request.calls) do
    local found = planned[1] == 'HMGET' and call(i) or {}
    for at = 1, #found do
      if found[at] then return 'conflict' end
    end
  end
  local classes, histograms = changed_histograms(request.moves)

  for i, planned in ipairs(request.calls) do
    if planned[1] ~= 'HMGET' then call(i) end
  end
  for name, entries in pairs(request.writes) do put_many(name, entries[1], entries[2]) end
  put_many('histograms', classes, histograms)
  finish(version + 1, parent, time, ARGV[3], add_to_counters(request.counters))
  return 'done'
end

local began = clock()
local reply = commit()
give_up_turn(request.writer, began)
return reply
