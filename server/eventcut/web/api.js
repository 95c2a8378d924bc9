// Talking to the server.

let key = "";
export const useKey = (value) => { key = value; };
const auth = () => (key ? { Authorization: `Bearer ${key}` } : {});

export class ServerError extends Error {
  constructor(status, text) {
    let detail = `The server answered with status ${status}.`;
    try {
      detail = JSON.parse(text).detail ?? detail;
    } catch { /* A proxy's page of HTML. */ }
    super(detail);
    this.status = status;
  }
}

async function call(path, options = {}) {
  const response = await fetch(path, { ...options, headers: auth() });
  if (!response.ok) throw new ServerError(response.status, await response.text());
  return response;
}

export const listModels = async () => (await call("models")).json();

export async function convert(result, format, name) {
  const query = new URLSearchParams({ format, name });
  return (await call(`convert?${query}`, { method: "POST", body: JSON.stringify(result) })).blob();
}

// XMLHttpRequest, because fetch cannot report an upload's progress.
export function detect(file, options, onProgress, signal) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    let read = 0;
    const readLines = () => {
      const end = request.responseText.lastIndexOf("\n") + 1;
      const lines = request.responseText.slice(read, end).split("\n").filter(Boolean);
      read = end;
      for (const { progress, result, error } of lines.map((line) => JSON.parse(line))) {
        if (result) resolve(result);
        else if (error) reject(new Error(error.detail));
        else if (!progress.total_frames) onProgress("Waiting for a turn");
        else onProgress("Finding boundaries", progress.frames / progress.total_frames);
      }
    };
    request.upload.onprogress = (event) => onProgress("Uploading", event.loaded / event.total);
    request.onprogress = () => request.status === 200 && readLines();
    request.onload = () => {
      if (request.status !== 200) return reject(new ServerError(request.status, request.responseText));
      readLines();
      reject(new Error("The server stopped before the result. Try again."));
    };
    request.onerror = () => reject(new Error("The connection failed, or the file is too large."));
    signal.onabort = () => {
      request.abort();
      reject(signal.reason);
    };
    request.open("POST", `detect?${new URLSearchParams(options)}`);
    const headers = { ...auth(), Accept: "application/x-ndjson", "Content-Type": "application/octet-stream" };
    Object.entries(headers).forEach(([name, value]) => request.setRequestHeader(name, value));
    request.send(file);
  });
}
