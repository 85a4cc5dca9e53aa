export default {
  // Whatever NODE_ENV says where it is built.
  define: { 'process.env.NODE_ENV': '"production"' },
  oxc: { jsx: { development: false } },
  build: { emptyOutDir: true, chunkSizeWarningLimit: 1000, license: { fileName: 'licenses.md' } },
};
