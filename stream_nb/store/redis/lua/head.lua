-- The head of a model. A wide one has too many counters to send at every version, so the client keeps them.
-- `request.kept` is false, or the version and stamp of those it has, with the `most` names worth reading in the log.

-- The names and values of the counters that have changed since. False if that is not known, or too many.
local function counter_changes(version, stamp)
  local kept, seen, names, work = request.kept, {}, {}, 0
  if not kept or (kept.stamp ~= stamp and not log_reaches(kept, version)) then return false end
  for later = kept.version + 1, version do
    local others = redis.call('HGET', KEY.log, digits(later) .. '+')
    local _, logged = cmsgpack.unpack_one(others, 1 + #LOGGED_COUNTERS)
    work = work + #logged + 1
    if work > kept.most then return false end
    for _, name in ipairs(logged) do
      if not seen[name] then seen[name], names[#names + 1] = true, name end
    end
  end
  return { names, get_many('counters', names) }
end

-- Counters come as changes, or all of them, or not at all: then the client has to scan them.
local function read_head(with_histograms)
  local version, stamp, time = read_state()
  local changes = counter_changes(version, stamp)
  local is_whole = not changes and redis.call('HLEN', KEY.counters) <= STEP_KEYS
  return {
    version, stamp, time, redis.call('HGET', KEY.state, 'meta'),
    with_histograms and redis.call('HGETALL', KEY.histograms) or {},
    changes, is_whole and redis.call('HGETALL', KEY.counters),
  }
end
