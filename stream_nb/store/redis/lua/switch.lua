-- Makes the OTHER generation the current one, if neither has moved. A cursor is {generation, version, stamp}.
if not is_current() then return nil end
local _, stamp, time = read_state()
local theirs = redis.call('HMGET', OTHER.state, 'stamp', 'time')
local has_role = redis.call('GET', KEY[request.role]) == request.other[1]
if not has_role or stamp ~= request.stamp or theirs[1] ~= request.other[3] then return 'conflict' end

redis.call('UNLINK', OTHER.log, OTHER.awaiting, OTHER.awaiting_times)
for _, name in ipairs({ 'awaiting', 'awaiting_times' }) do
  if redis.call('EXISTS', KEY[name]) == 1 then redis.call('RENAME', KEY[name], OTHER[name]) end
end
redis.call('HSET', OTHER.state, 'version', digits(request.becomes[2]), 'stamp', request.becomes[3],
  'time', digits(math.max(time, tonumber(theirs[2]))),
  'awaiting_bytes', redis.call('HGET', KEY.state, 'awaiting_bytes') or '0')
redis.call('HDEL', OTHER.state, 'log_start', 'log_bytes')
redis.call('HDEL', KEY.state, 'awaiting_bytes')
redis.call('DEL', KEY[request.role])
redis.call('SET', KEY[request.leaves_as], generation)
redis.call('SET', KEY.current, request.other[1])
return 'done'
